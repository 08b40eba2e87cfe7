/* Linked in the usual way, OpenBLAS starts threads that take signals, hang in fork and ignore the caller's
 * floating-point mode; it takes its settings from the environment, and shares them with the host.
 *
 * So it is loaded into a namespace of its own, with its own copy of the C library. That copy is given an
 * environment which asks for no threads and names the CPU, and the host's environment and OpenBLAS are left
 * alone. */
#include "ops/linear_algebra/lapack.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "runtime/platform/base.h"

enum {
    LIBRARY_BYTES = 64 << 20, /* with the Fortran and C libraries */
    BUFFER_BYTES = 129 << 20, /* OpenBLAS's working buffer, which it retries for ever to get */
    HEAP_BYTES = 4 << 20,     /* for its small products, which call malloc and check nothing */
};

const char *tgi_openblas_file = "libopenblas.so.0";
void *tgi_openblas;

static struct lapack routines[2];
static _Atomic bool is_ready;

/* Whoever waits holds the turnstile, so a thread that calls again and again cannot keep it waiting. */
static pthread_mutex_t turnstile = PTHREAD_MUTEX_INITIALIZER, inside = PTHREAD_MUTEX_INITIALIZER;

static void before_fork(void)
{
    pthread_mutex_lock(&turnstile);
    pthread_mutex_lock(&inside);
}

static void after_fork(void)
{
    pthread_mutex_unlock(&inside);
    pthread_mutex_unlock(&turnstile);
}

static void handle_forks(void) { pthread_atfork(before_fork, after_fork, after_fork); }

void tgi_enter_lapack(void)
{
    before_fork();
    pthread_mutex_unlock(&turnstile);
}

void tgi_leave_lapack(void) { pthread_mutex_unlock(&inside); }

/* ISO C has no cast from dlsym's result to a function. */
static bool find(void *library, const char *name, void *pointer)
{
    void *symbol = dlsym(library, name);
    memcpy(pointer, &symbol, sizeof symbol);
    return symbol != NULL;
}

static bool has_address_space(size_t bytes)
{
    void *space = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return space != MAP_FAILED && munmap(space, bytes) == 0;
}

/* OpenBLAS goes by the CPU's model number, and takes any that is newer than itself for a Prescott. */
static const char *core_setting(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq"))
        return "OPENBLAS_CORETYPE=SkylakeX";
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return "OPENBLAS_CORETYPE=Haswell";
#endif
    return NULL;
}

/* Made once, since a process has few namespaces. Its heap is one arena that grows at once, and never shrinks.
 */
static bool find_namespace(Lmid_t *namespace)
{
    static const char *settings[] = {"OPENBLAS_NUM_THREADS=1", "OMP_NUM_THREADS=1", NULL, NULL};
    static void *libc;
    const char ***environment = NULL;
    int (*tune_heap)(int option, int value) = NULL;
    void *(*allocate)(size_t bytes) = NULL;
    void (*release)(void *block) = NULL;
    if (!libc) libc = dlmopen(LM_ID_NEWLM, LIBC_SO, RTLD_NOW);
    if (!libc || !find(libc, "environ", &environment) || !find(libc, "mallopt", &tune_heap) ||
        !find(libc, "malloc", &allocate) || !find(libc, "free", &release))
        return false;
    settings[2] = core_setting();
    *environment = settings;
    tune_heap(M_ARENA_MAX, 1);
    tune_heap(M_TOP_PAD, HEAP_BYTES);
    release(allocate(1));
    return dlinfo(libc, RTLD_DI_LMID, namespace) == 0;
}

static bool find_routines(void *library)
{
    return find(library, "sgeqrf_", &routines[0].geqrf) && find(library, "dgeqrf_", &routines[1].geqrf) &&
           find(library, "sorgqr_", &routines[0].orgqr) && find(library, "dorgqr_", &routines[1].orgqr) &&
           find(library, "ssyevd_", &routines[0].syevd) && find(library, "dsyevd_", &routines[1].syevd) &&
           find(library, "sgesdd_", &routines[0].gesdd) && find(library, "dgesdd_", &routines[1].gesdd);
}

/* OpenBLAS keeps a buffer that it has once had, and calls that take turns need only the one. */
static tg_status load(void)
{
    Lmid_t namespace = 0;
    void *(*take_buffer)(int position) = NULL;
    void (*return_buffer)(void *buffer) = NULL;
    if (!tgi_openblas && !has_address_space(LIBRARY_BYTES + BUFFER_BYTES)) return TG_ERROR_MEMORY;
    if (!tgi_openblas && find_namespace(&namespace))
        tgi_openblas = dlmopen(namespace, tgi_openblas_file, RTLD_NOW);
    if (!tgi_openblas || !find_routines(tgi_openblas) ||
        !find(tgi_openblas, "blas_memory_alloc", &take_buffer) ||
        !find(tgi_openblas, "blas_memory_free", &return_buffer))
        return TG_ERROR_FILE;
    if (!has_address_space(BUFFER_BYTES)) return TG_ERROR_MEMORY;
    return_buffer(take_buffer(0));
    is_ready = true;
    return TG_OK;
}

/* Should some build of OpenBLAS start threads after all, they inherit a mask that blocks every signal. */
COLD static tg_status load_once(const char *who)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    sigset_t all, hosts;
    pthread_once(&once, handle_forks);
    tgi_enter_lapack();
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &hosts);
    tg_status status = is_ready ? TG_OK : load();
    pthread_sigmask(SIG_SETMASK, &hosts, NULL);
    tgi_leave_lapack();

    if (status == TG_ERROR_MEMORY)
        return tg_fail(status, "%s: out of memory for OpenBLAS, which takes %d MiB of address space", who,
                       (LIBRARY_BYTES + BUFFER_BYTES) >> 20);
    const char *cause = status ? dlerror() : NULL;
    return status ? tg_fail(status, "%s: a matrix this large needs OpenBLAS, which cannot be loaded: %s", who,
                            cause ? cause : "no reason is given")
                  : TG_OK;
}

const struct lapack *tgi_lapack(tg_dtype dtype, const char *who)
{
    return is_ready || load_once(who) == TG_OK ? &routines[dtype == TG_FLOAT64] : NULL;
}
