#include "runtime/os/threads.h"

#if defined(_WIN32)
#include <process.h>
#include <stdlib.h>
#include <windows.h>

void tgi_lock_mutex(os_mutex *mutex) { AcquireSRWLockExclusive((SRWLOCK *)mutex); }
void tgi_unlock_mutex(os_mutex *mutex) { ReleaseSRWLockExclusive((SRWLOCK *)mutex); }
void tgi_wake_all(os_condition *condition) { WakeAllConditionVariable((CONDITION_VARIABLE *)condition); }
void tgi_yield(void) { SwitchToThread(); }

void tgi_wait(os_condition *condition, os_mutex *mutex)
{
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex, INFINITE, 0);
}

void tgi_once(os_once *once, void (*function)(void))
{
    BOOL is_first = FALSE;
    if (!InitOnceBeginInitialize((INIT_ONCE *)once, 0, &is_first, NULL) || !is_first) return;
    function();
    InitOnceComplete((INIT_ONCE *)once, 0, NULL);
}

static void *(*_Atomic thread_work)(void *number);

/* MinGW's mathematics runs on the x87, which a new thread has at a lower precision than main has. */
static _Atomic unsigned short x87_mode;

static unsigned __stdcall start_work(void *number)
{
#ifdef __SSE2__
    unsigned short mode = x87_mode;
    __asm__ volatile("fldcw %0" : : "m"(mode));
#endif
    return thread_work(number) != NULL;
}

int tgi_start_threads(void *(*work)(void *number), int first, int end)
{
#ifdef __SSE2__
    unsigned short mode = 0;
    __asm__ volatile("fnstcw %0" : "=m"(mode));
    x87_mode = mode;
#endif
    thread_work = work;
    for (uintptr_t thread = 0; first < end; first++) {
        if (!(thread = _beginthreadex(NULL, 0, start_work, (void *)(intptr_t)first, 0, NULL))) break;
        CloseHandle((HANDLE)thread);
    }
    return first;
}

/* A thread's blocks form a list, which it frees last of all. */
struct storage {
    _Alignas(64) struct storage *earlier;
    DWORD index;
};

static DWORD storage_list;
static void (*_Atomic at_thread_exit)(void *unused);

static void WINAPI end_storage(void *unused)
{
    if (at_thread_exit) at_thread_exit(unused);
    for (struct storage *block = TlsGetValue(storage_list), *earlier = NULL; block; block = earlier) {
        earlier = block->earlier;
        TlsSetValue(block->index, NULL);
        _aligned_free(block);
    }
    TlsSetValue(storage_list, NULL);
}

static DWORD exit_index;

/* The workers and that callback outlive FreeLibrary, so the code must too. */
static void start_storage(void)
{
    HMODULE module = NULL;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       (void *)&exit_index, &module);
    storage_list = TlsAlloc();
    exit_index = FlsAlloc(end_storage);
}

/* Like the compiler's own thread-local storage, it has no way to fail. */
COLD static void *new_storage(_Atomic unsigned long *key, size_t size)
{
    static os_once once = NEW_ONCE;
    tgi_once(&once, start_storage);
    if (!*key) {
        DWORD index = TlsAlloc();
        if (index == TLS_OUT_OF_INDEXES) abort();
        if (!atomic_compare_exchange_strong(key, &(unsigned long){0}, index + 1)) TlsFree(index);
    }
    struct storage *block = _aligned_malloc(sizeof *block + size, _Alignof(struct storage));
    if (!block) abort();
    *block = (struct storage){TlsGetValue(storage_list), *key - 1};
    TlsSetValue(storage_list, block);
    TlsSetValue(block->index, block + 1);
    FlsSetValue(exit_index, block);
    return memset(block + 1, 0, size);
}

void *tgi_thread_storage(_Atomic unsigned long *key, size_t size)
{
    void *own = *key ? TlsGetValue(*key - 1) : NULL;
    return own ? own : new_storage(key, size);
}

bool tgi_on_thread_exit(void (*function)(void *unused))
{
    at_thread_exit = function;
    return exit_index != FLS_OUT_OF_INDEXES;
}
#elif defined(__wasi__)
void tgi_lock_mutex(UNUSED os_mutex *mutex) {}
void tgi_unlock_mutex(UNUSED os_mutex *mutex) {}
void tgi_wait(UNUSED os_condition *condition, UNUSED os_mutex *mutex) {}
void tgi_wake_all(UNUSED os_condition *condition) {}
void tgi_yield(void) {}
int tgi_start_threads(UNUSED void *(*work)(void *number), int first, UNUSED int end) { return first; }
bool tgi_on_thread_exit(UNUSED void (*function)(void *unused)) { return true; }

void tgi_once(os_once *once, void (*function)(void))
{
    if (!once->state) function();
    once->state = once;
}
#else
#include <sched.h>
#include <signal.h>

#include "runtime/os/cores.h"

void tgi_lock_mutex(os_mutex *mutex) { pthread_mutex_lock(mutex); }
void tgi_unlock_mutex(os_mutex *mutex) { pthread_mutex_unlock(mutex); }
void tgi_wait(os_condition *condition, os_mutex *mutex) { pthread_cond_wait(condition, mutex); }
void tgi_wake_all(os_condition *condition) { pthread_cond_broadcast(condition); }
void tgi_once(os_once *once, void (*function)(void)) { pthread_once(once, function); }
void tgi_yield(void) { sched_yield(); }

int tgi_start_threads(void *(*work)(void *number), int first, int end)
{
    enum { LEAST_STACK = 2 << 20 }; /* musl's default is 128 KiB, and Apple's 512 */
    pthread_attr_t attributes;
    size_t stack = 0;
    if (pthread_attr_init(&attributes)) return first;
    pthread_attr_getstacksize(&attributes, &stack);
    if (stack < LEAST_STACK) pthread_attr_setstacksize(&attributes, LEAST_STACK);

    sigset_t all, hosts;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &hosts);
    for (pthread_t thread; first < end; first++) {
        if (pthread_create(&thread, &attributes, work, (void *)(intptr_t)first)) break;
        tgi_give_all_cores(thread);
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &hosts, NULL);
    pthread_attr_destroy(&attributes);
    return first;
}

bool tgi_on_thread_exit(void (*function)(void *unused))
{
    static pthread_key_t key;
    static bool has_key;
    if (!has_key) has_key = pthread_key_create(&key, function) == 0;
    return has_key && pthread_setspecific(key, &key) == 0;
}
#endif

bool tgi_on_fork(UNUSED void (*before)(void), UNUSED void (*in_parent)(void), UNUSED void (*in_child)(void))
{
#if defined(_WIN32) || defined(__wasi__)
    return true;
#else
    return pthread_atfork(before, in_parent, in_child) == 0;
#endif
}
