test_programs += {'name': 'ops_losses', 'sources': files('losses.c')}
