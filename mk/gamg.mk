$(BUILD)/tests/test_gamg: $(BUILD)/tests/market.o $(BUILD)/harness/market.o $(BUILD)/harness/attempt.o
