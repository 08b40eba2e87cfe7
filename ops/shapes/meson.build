sources += files('borders.c', 'checks.c', 'joining.c', 'rearranging.c', 'slices.c', 'views.c')
cold_sources += files('diagonals.c')
op_families += {'view': 'Views', 'rearranging': 'Rearranging', 'slice': 'Slices', 'border': 'Borders',
                'joining': 'Joining', 'diagonal': 'Diagonals'}
