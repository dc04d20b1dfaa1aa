#pragma once

#include <streamfile/streamfile.h>

#include "tests/support/runtime_fixture.hpp"

#include <cstdlib>

namespace streamfile::testing::runtime {

inline std::string text_of(sf_bytes bytes) {
    return bytes.size == 0 ? "" : std::string{static_cast<const char*>(bytes.data), bytes.size};
}

/// Throws the library's message unless the status is `SF_OK`.
inline void ok(sf_status status) {
    if (status != SF_OK) throw std::runtime_error{std::to_string(status) + ": " + sf_last_error()};
}

inline sf_new_record new_record(const char* key, const char* payload) {
    sf_new_record record{};
    record.struct_size = sizeof record;
    record.key = key;
    record.payload = sf_text(payload);
    return record;
}

/// Returns zeroed options with their size set, after `change` has been at them.
template <class Options>
Options options_with(const std::function<void(Options&)>& change) {
    Options options{};
    options.struct_size = sizeof options;
    change(options);
    return options;
}

/// The fixture of the C interface's tests, which has an open store.
class CTest : public FileTest {
protected:
    void SetUp() override { ok(sf_open(path.c_str(), nullptr, &store)); }
    void TearDown() override { EXPECT_EQ(sf_close(store), SF_OK); }

    /// Returns the value, or "absent".
    std::string value(const char* name) const {
        char* found = nullptr;
        std::size_t size = 0;
        const sf_status status = sf_get(store, name, &found, &size);
        if (status == SF_NONE) return "absent";
        ok(status);
        const std::unique_ptr<char, void (*)(void*)> owned{found, std::free};
        return {found, size};
    }

    sf_store* store = nullptr;
};

}  // namespace streamfile::testing::runtime
