#pragma once

// utfcpp. Its installer puts it in a folder of its own, which some packagers leave out.
#if __has_include(<utf8cpp/utf8.h>)
#include <utf8cpp/utf8.h>
#else
#include <utf8.h>
#endif
