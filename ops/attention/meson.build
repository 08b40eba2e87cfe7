sources += files('attention_heads.c')
cold_sources += files('attention.c')
network_loop_sources += files('attention_loops.c')
op_families += {'attention': 'Attention'}
