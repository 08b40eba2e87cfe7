test_programs += {'name': 'ops_norms', 'sources': files('norms.c')}
