/* A generator that needs no freeing. */
#ifndef TAPEGRAD_TESTS_TRAIN_SEEDED_H
#define TAPEGRAD_TESTS_TRAIN_SEEDED_H

#include "train/generator.h"

#include "tests/support.h"

#define SEEDED(seed) (&(tg_generator){seed})

#endif
