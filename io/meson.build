library_deps += [dependency('zlib'), dependency('jansson')]
cc.has_header('dlpack/dlpack.h', required: true)
sources += files(
  'csv.c', 'csv_cells.c', 'csv_classes.c', 'csv_layout.c', 'csv_number.c', 'csv_values.c', 'dlpack.c',
  'elements.c', 'encoding.c', 'formats.c', 'idx.c', 'npy_load.c', 'npy_save.c', 'safetensors_header.c',
  'safetensors_load.c', 'safetensors_save.c', 'sink.c', 'source.c',
)
