sources += files('accuracy.c')
cold_sources += files('batcher.c', 'standardization.c')
