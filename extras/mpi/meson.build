# Meson's own search for MPI does not know MPICH's pkg-config file.
mpi = get_option('mpi').disabled() ? dependency('', required: false) : dependency('mpich', required: false)
if not mpi.found()
  mpi = dependency('mpi', language: 'c', required: get_option('mpi'))
endif
has_mpi = mpi.found()
if not has_mpi
  subdir_done()
endif
mpi = mpi.as_system()

mpi_libraries = both_libraries('tapegrad-mpi', 'broadcast.c', 'optimizer.c', 'ranks.c',
  c_args: library_args, implicit_include_directories: false, include_directories: includes,
  dependencies: [tapegrad_dep, mpi], gnu_symbol_visibility: 'hidden', version: meson.project_version(), soversion: soversion,
  install: true)
tapegrad_mpi_dep = declare_dependency(link_with: mpi_libraries.get_shared_lib(), dependencies: [tapegrad_dep, mpi])

import('pkgconfig').generate(name: 'tapegrad-mpi', description: 'Data-parallel training for Tapegrad over MPI',
  libraries: ['-L${libdir}', '-ltapegrad-mpi', mpi], requires: 'tapegrad')

# Two ranks, which talk through shared memory only. Each takes one thread.
mpiexec = find_program('mpiexec.mpich', 'mpiexec', required: false)
two_ranks_env = {'UCX_TLS': 'self,sm', 'TAPEGRAD_THREADS': '1'}

if get_option('examples') and not meson.is_subproject()
  data_parallel = executable('data_parallel', '../../examples/data_parallel.c',
                             dependencies: [tapegrad_mpi_dep, jemalloc_dep])
  if mpiexec.found()
    test('data_parallel', mpiexec, args: ['-n', '2', data_parallel], env: two_ranks_env, suite: 'examples',
         is_parallel: false, timeout: 300)
  endif
endif
