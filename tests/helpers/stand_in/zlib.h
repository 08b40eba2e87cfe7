/* The bundle has no zlib, so a case that writes a gzip file is skipped. */
#ifndef TAPEGRAD_TESTS_HELPERS_STAND_IN_ZLIB_H
#define TAPEGRAD_TESTS_HELPERS_STAND_IN_ZLIB_H

typedef int gzFile;
#define Z_OK 0
#define gzopen(path, mode) skip_case()
#define gzwrite(file, bytes, size) (void)(file)
#define gzclose(file) Z_OK

#endif
