sources += files('batcher.c', 'generator.c')
subdir('optimizers')
