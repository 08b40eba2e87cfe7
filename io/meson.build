library_deps += [dependency('zlib'), dependency('jansson')]
sources += files(
  'elements.c', 'encoding.c', 'formats.c', 'idx.c', 'npy_load.c', 'npy_save.c', 'safetensors_header.c',
  'safetensors_load.c', 'safetensors_save.c', 'sink.c', 'source.c',
)
