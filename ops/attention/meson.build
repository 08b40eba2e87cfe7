sources += files('attention.c', 'attention_heads.c')
loop_sources += files('attention_loops.c')
op_families += {'attention': 'Attention'}
