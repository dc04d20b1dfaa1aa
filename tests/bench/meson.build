test_sources += files('ssbench_test.cpp')
