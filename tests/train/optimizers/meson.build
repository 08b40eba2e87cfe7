counting_allocator = files('../../embedding/allocator.c')
test_programs += [
  {'name': 'methods', 'sources': files('test_methods.c')},
  {'name': 'lbfgs', 'sources': files('test_lbfgs.c')},
  {'name': 'rows', 'sources': files('test_rows.c')},
  {'name': 'groups', 'sources': files('test_groups.c')},
  {'name': 'clipping', 'sources': files('test_clipping.c')},
  {'name': 'steps', 'sources': files('test_steps.c')},
  {'name': 'optimizer_exhaustion', 'sources': files('test_exhaustion.c') + counting_allocator},
]
if get_option('io')
  test_programs += {'name': 'checkpoints', 'sources': files('test_checkpoints.c') + counting_allocator}
endif

if has_mpi and mpiexec.found()
  # The library's own objects, so that the test and they share one copy of the core.
  test_mpi = executable('test_mpi', 'test_mpi.c', implicit_include_directories: false,
                        objects: mpi_libraries.get_shared_lib().extract_all_objects(recursive: false),
                        dependencies: [test_support, mpi])
  test('mpi', mpiexec, args: ['-n', '2', test_mpi], suite: 'optimizers', protocol: 'tap', is_parallel: false,
       timeout: 300, env: two_ranks_env + {'CK_TAP_LOG_FILE_NAME': '-', 'CK_VERBOSITY': 'silent'})
endif
