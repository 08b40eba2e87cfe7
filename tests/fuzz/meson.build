# Each source here is one libFuzzer target, with its first inputs in seeds/<name>/.
foreach source : run_command('find', '.', '-maxdepth', '1', '-name', '*.c', check: true).stdout().split()
  is_onnx = fs.stem(source) == 'onnx'
  if is_onnx and not has_onnx
    continue
  endif
  executable(fs.stem(source), source, implicit_include_directories: false,
             objects: is_onnx ? onnx_libraries.get_shared_lib().extract_all_objects(recursive: false) : [],
             dependencies: [internal_dep, is_onnx ? messages_dep : []],
             c_args: '-fsanitize=fuzzer', link_args: '-fsanitize=fuzzer')
endforeach
