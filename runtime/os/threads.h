/* Threads, locks and forks. WebAssembly has one thread, so there a lock does nothing and no thread starts. */
#ifndef TAPEGRAD_RUNTIME_OS_THREADS_H
#define TAPEGRAD_RUNTIME_OS_THREADS_H

#include <stdatomic.h>

#include "runtime/platform/base.h"

/* clang-format off */
#if defined(_WIN32) || defined(__wasi__)
typedef struct { void *state; } os_mutex, os_condition, os_once;
#define NEW_MUTEX {0}
#define NEW_CONDITION {0}
#define NEW_ONCE {0}
#else
#include <pthread.h>
typedef pthread_mutex_t os_mutex;
typedef pthread_cond_t os_condition;
typedef pthread_once_t os_once;
#define NEW_MUTEX PTHREAD_MUTEX_INITIALIZER
#define NEW_CONDITION PTHREAD_COND_INITIALIZER
#define NEW_ONCE PTHREAD_ONCE_INIT
#endif
/* clang-format on */

void tgi_lock_mutex(os_mutex *mutex);
void tgi_unlock_mutex(os_mutex *mutex);
void tgi_wait(os_condition *condition, os_mutex *mutex);
void tgi_wake_all(os_condition *condition);
void tgi_once(os_once *once, void (*function)(void));
void tgi_yield(void);

/* Starts threads that are never joined, with the numbers from `first` up to `end`, and returns the number of
 * the first that did not start. They take no signals, and get the process's cores, not the caller's. */
int tgi_start_threads(void *(*work)(void *number), int first, int end);

/* As pthread_atfork. Returns whether every fork will call them, which holds where there is no fork. */
bool tgi_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

/* Has the function, which is the same at every call, run when the calling thread ends. Calls must take turns.
 */
bool tgi_on_thread_exit(void (*function)(void *unused));

/* THREAD_OWN(struct x, name) declares a pointer to the thread's own struct, which starts as zeros and is still
 * there for the function of tgi_on_thread_exit. MinGW frees _Thread_local objects before that. Its two parts
 * are for a struct that several files reach. */
// NOLINTBEGIN(bugprone-macro-parentheses): they are declarations
#ifdef _WIN32
void *tgi_thread_storage(_Atomic unsigned long *key, size_t size);
#define THREAD_STORAGE(type, name) _Atomic unsigned long name
#define OWN_PART_OF(type, name) ((type *)tgi_thread_storage(&name, sizeof(type)))
#else
#define THREAD_STORAGE(type, name) _Thread_local type name
#define OWN_PART_OF(type, name) (&name)
#endif
#define THREAD_OWN(type, name)                   \
    static THREAD_STORAGE(type, name##_storage); \
    type *name = OWN_PART_OF(type, name##_storage)
// NOLINTEND(bugprone-macro-parentheses)

#endif
