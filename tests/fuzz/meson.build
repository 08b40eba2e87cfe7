# Each source here is one libFuzzer target, with its first inputs in seeds/<name>/.
foreach source : run_command('find', '.', '-maxdepth', '1', '-name', '*.c', check: true).stdout().split()
  executable(fs.stem(source), source, implicit_include_directories: false, dependencies: internal_dep,
             link_args: '-fsanitize=fuzzer')
endforeach
