test_sources += files('samples_test.cpp')
