sources += files('indexing.c')
op_families += {'indexing': 'Indexing'}
