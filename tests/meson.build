test_support = declare_dependency(
  link_with: static_library('test_support', 'helpers/support.c', 'helpers/main.c', include_directories: includes,
                            dependencies: check),
  dependencies: [internal_dep, jemalloc_dep, check])

# Check forks for each case, whereupon qemu translates the code anew and a sanitizer scans the heap. These folders
# have thousands of cases, and none needs a process of its own.
is_fork_slow = meson.is_cross_build() or get_option('b_sanitize') != 'none'
unforked_folders = is_fork_slow ? ['ops', 'accuracy', 'behaviour', 'train/optimizers'] : []

folders = ['runtime', 'ops', 'accuracy', 'grad', 'sweep', 'program', 'program/native', 'behaviour', 'nn',
           'train/optimizers', 'train', 'solvers', 'host', 'cpp', 'extras/report', 'extras/mpi']
if get_option('io')
  folders += ['extras/files', 'extras/export_c'] + (has_onnx ? ['extras/onnx'] : [])
endif
counting_allocator = files('helpers/allocator.c')

# Each folder is a suite, and adds {'name': ..., 'sources': files(...)}, with 'dependencies' or 'options'
# if it needs more.
foreach folder : folders
  test_programs = []
  subdir(folder)
  foreach program : test_programs
    test(program['name'],
         executable('test_' + program['name'], program['sources'], implicit_include_directories: false,
                    c_args: '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()),
                    override_options: program.get('options', []),
                    dependencies: [test_support, program.get('dependencies', [])]),
         suite: fs.name(folder), depends: program.get('depends', []), protocol: 'tap', timeout: 1800,
         env: {'CK_TAP_LOG_FILE_NAME': '-', 'CK_VERBOSITY': 'silent',
               'CK_FORK': folder in unforked_folders ? 'no' : 'yes'})
  endforeach
endforeach

executable('list_targets', 'helpers/list_targets.c', dependencies: tapegrad_dep)

if get_option('fuzzers')
  subdir('fuzz')
endif
