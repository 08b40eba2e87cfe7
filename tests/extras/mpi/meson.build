if has_mpi and mpiexec.found()
  # The library's own objects, so that the test and they share one copy of the core.
  test_mpi = executable('test_mpi', 'ranks.c', implicit_include_directories: false,
                        objects: mpi_libraries.get_shared_lib().extract_all_objects(recursive: false),
                        dependencies: [test_support, mpi])
  test('mpi', mpiexec, args: ['-n', '2', test_mpi], suite: 'mpi', protocol: 'tap', is_parallel: false,
       timeout: 300, env: two_ranks_env + {'CK_TAP_LOG_FILE_NAME': '-', 'CK_VERBOSITY': 'silent'})
endif
