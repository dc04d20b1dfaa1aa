// Fails an assertion as a release build would, and exits with the number of times that its
// condition was evaluated. It is a program of its own because all the sources of one program must
// agree on whether assertions are on.

#undef STREAMFILE_ASSERTIONS
#include "format/errors/assert.hpp"

int main() {
    int evaluations = 0;
    const auto count_and_fail = [&] {
        ++evaluations;
        return false;
    };
    SF_ASSERT(count_and_fail());
    return evaluations;
}
