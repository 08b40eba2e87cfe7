sources += files('indexing.c', 'places.c')
op_families += {'indexing': 'Indexing'}
