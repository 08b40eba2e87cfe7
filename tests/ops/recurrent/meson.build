test_programs += {'name': 'ops_recurrent', 'sources': files('recurrent.c')}
