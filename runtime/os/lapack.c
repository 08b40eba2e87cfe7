#include "runtime/os/lapack.h"

#include "runtime/os/threads.h"

#ifdef __APPLE__
const char *tgi_openblas_file = "/System/Library/Frameworks/Accelerate.framework/Accelerate";
#else
const char *tgi_openblas_file = "libopenblas.so.0";
#endif

/* Whoever waits holds the turnstile, so a thread that calls again and again cannot keep it waiting. */
static os_mutex turnstile = NEW_MUTEX, inside = NEW_MUTEX;

static void before_fork(void)
{
    tgi_lock_mutex(&turnstile);
    tgi_lock_mutex(&inside);
}

void tgi_enter_lapack(void)
{
    before_fork();
    tgi_unlock_mutex(&turnstile);
}

void tgi_leave_lapack(void) { tgi_unlock_mutex(&inside); }

#if defined(HAS_LAPACK) && (defined(__linux__) || defined(__APPLE__))
#include <dlfcn.h>

static struct lapack routines[2];
static bool is_ready;

static void after_fork(void)
{
    tgi_unlock_mutex(&inside);
    tgi_unlock_mutex(&turnstile);
}

/* ISO C has no cast from dlsym's result to a function. */
static bool find(void *library, const char *name, void *pointer)
{
    void *symbol = dlsym(library, name);
    memcpy(pointer, &symbol, sizeof symbol);
    return symbol != NULL;
}

static bool find_routines(void *library)
{
    return find(library, "sgeqrf_", &routines[0].geqrf) && find(library, "dgeqrf_", &routines[1].geqrf) &&
           find(library, "sorgqr_", &routines[0].orgqr) && find(library, "dorgqr_", &routines[1].orgqr) &&
           find(library, "ssyevd_", &routines[0].syevd) && find(library, "dsyevd_", &routines[1].syevd) &&
           find(library, "sgesdd_", &routines[0].gesdd) && find(library, "dgesdd_", &routines[1].gesdd);
}

#ifdef __APPLE__
static void load(void)
{
    void *library = dlopen(tgi_openblas_file, RTLD_NOW);
    is_ready = library && find_routines(library) && tgi_on_fork(before_fork, after_fork, after_fork);
}

static bool is_safe_now(void) { return true; }
#else
/* OpenBLAS's threads take signals, hang in fork and ignore the caller's floating-point mode, and its settings
 * belong to the whole process. So it is loaded in a way that starts none, it is used only while it is set to
 * one, and no setting is ever changed. */
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>

enum {
    LIBRARY_BYTES = 64 << 20, /* with Fortran's */
    BUFFER_BYTES = 129 << 20, /* OpenBLAS's working buffer, which it retries for ever to get */
    USES_OPENMP = 2,          /* such a build asks OpenMP for the number of threads at each call */
};

static int (*count_threads)(void);

static bool has_address_space(size_t bytes)
{
    void *space = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return space != MAP_FAILED && munmap(space, bytes) == 0;
}

/* OpenBLAS starts a thread for each further core that the thread which loads it may use. Should some build
 * start one regardless, that inherits a mask which blocks every signal. */
static void *open_on_one_core(void)
{
    cpu_set_t cores, one;
    sigset_t all, hosts;
    int core = sched_getcpu();
    if (core < 0 || sched_getaffinity(0, sizeof cores, &cores) != 0) return NULL;
    CPU_ZERO(&one);
    CPU_SET((size_t)core, &one);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &hosts);
    void *library = sched_setaffinity(0, sizeof one, &one) == 0 ? dlopen(tgi_openblas_file, RTLD_NOW) : NULL;
    sched_setaffinity(0, sizeof cores, &cores);
    pthread_sigmask(SIG_SETMASK, &hosts, NULL);
    return library;
}

/* No lock that fork waits for is held here, since OpenBLAS registers a handler, which may wait for a fork. */
COLD static void load(void)
{
    static bool has_begun; /* the child of a fork that cut the load short comes here again */
    if (has_begun) return;
    has_begun = true;

    /* A static program shows no symbols, and would get a second C library. */
    if (!dlsym(RTLD_DEFAULT, "malloc")) return;
    /* LAPACK's products would go to a BLAS that the host links, whatever threads and integers that has. */
    if (dlsym(RTLD_DEFAULT, "dgemm_") || !has_address_space(LIBRARY_BYTES + BUFFER_BYTES)) return;
    int (*threading)(void) = NULL;
    void *(*take_buffer)(int position) = NULL;
    void (*return_buffer)(void *buffer) = NULL;
    void *library = open_on_one_core();
    if (!library || !find_routines(library) || !find(library, "openblas_get_num_threads", &count_threads) ||
        !find(library, "openblas_get_parallel", &threading) ||
        !find(library, "blas_memory_alloc", &take_buffer) ||
        !find(library, "blas_memory_free", &return_buffer) || threading() == USES_OPENMP ||
        !has_address_space(BUFFER_BYTES))
        return;
    /* OpenBLAS keeps a buffer that it has once had, and calls that take turns need only the one. */
    return_buffer(take_buffer(0));
    is_ready = tgi_on_fork(before_fork, after_fork, after_fork);
}

static bool is_safe_now(void) { return count_threads() == 1; }
#endif

const struct lapack *tgi_lapack(tg_dtype dtype)
{
    static os_once once = NEW_ONCE;
    tgi_once(&once, load);
    return is_ready && is_safe_now() ? &routines[dtype == TG_FLOAT64] : NULL;
}
#else
const struct lapack *tgi_lapack(UNUSED tg_dtype dtype) { return NULL; }
#endif
