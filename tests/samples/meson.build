test_sources += files('format_two_test.cpp', 'samples_test.cpp')
