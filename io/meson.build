library_deps += [dependency('zlib')]
sources += files('elements.c', 'idx.c', 'load.c', 'source.c')
