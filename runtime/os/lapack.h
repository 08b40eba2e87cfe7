/* The LAPACK in OpenBLAS or in Apple's Accelerate, loaded on first need and kept from harming the host. */
#ifndef TAPEGRAD_RUNTIME_OS_LAPACK_H
#define TAPEGRAD_RUNTIME_OS_LAPACK_H

#include <tapegrad.h>

/* Fortran takes everything by address, and then the length of each text. */
struct lapack {
    void (*geqrf)(const int *m, const int *n, void *a, const int *lda, void *tau, void *work, const int *lwork,
                  int *info);
    void (*orgqr)(const int *m, const int *n, const int *k, void *a, const int *lda, const void *tau,
                  void *work, const int *lwork, int *info);
    void (*syevd)(const char *jobz, const char *uplo, const int *n, void *a, const int *lda, void *w,
                  void *work, const int *lwork, int *iwork, const int *liwork, int *info, size_t jobz_length,
                  size_t uplo_length);
    void (*gesdd)(const char *jobz, const int *m, const int *n, void *a, const int *lda, void *s, void *u,
                  const int *ldu, void *vt, const int *ldvt, void *work, const int *lwork, int *iwork,
                  int *info, size_t jobz_length);
};

/* The routines for float32 or float64. NULL if there is none that is safe to use now. */
const struct lapack *tgi_lapack(tg_dtype dtype);

/* Every call of a routine goes between these, and nothing that allocates or fails does. One thread is inside at
 * a time, and fork waits for it. */
void tgi_enter_lapack(void);
void tgi_leave_lapack(void);

/* Tests change it before the first need. */
extern const char *tgi_openblas_file;

#endif
