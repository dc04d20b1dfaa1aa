#pragma once

// Includes utfcpp. Its installer puts the header in a folder of its own, but some packagers do not.
#if __has_include(<utf8cpp/utf8.h>)
#include <utf8cpp/utf8.h>
#else
#include <utf8.h>
#endif
