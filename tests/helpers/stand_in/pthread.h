/* WASI has one thread, so there a case that starts another is skipped. */
#ifdef __wasi__
typedef int pthread_t;
#define pthread_create(thread, attributes, function, argument) skip_case()
#define pthread_join(thread, result) skip_case()
#else
#include_next <pthread.h>
#endif
