test_programs += {'name': 'ops_attention', 'sources': files('attention.c')}
