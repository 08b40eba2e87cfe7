SAMPLE(lstm, FLOATS, (ANY(N, 2, 1), SMALL(1, 8), SMALL(2, 8), SMALL(8)), tg_lstm(x[0], x[1], x[2], x[3]), NONE)
SAMPLE(lstm, FLOATS, (ANY(N, 3, 2), SMALL(2, 4), SMALL(1, 4), SMALL(4), ANY(N, 1), ANY(N, 1), BELOW(4, N)),
       tg_lstm_with(x[0], x[1], x[2], x[3], x[4], x[5], x[6], true, NULL, NULL), WITH_NUMBER("reverse", 1))
SAMPLE(gru, FLOATS, (ANY(N, 2, 1), SMALL(1, 6), SMALL(2, 6), SMALL(6), SMALL(6)),
       tg_gru(x[0], x[1], x[2], x[3], x[4]), NONE)
SAMPLE(gru, FLOATS, (ANY(N, 3, 2), SMALL(2, 3), SMALL(1, 3), SMALL(3), SMALL(3), ANY(N, 1), BELOW(4, N)),
       tg_gru_with(x[0], x[1], x[2], x[3], x[4], x[5], x[6], true, NULL), WITH_NUMBER("reverse", 1))
