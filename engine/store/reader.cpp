#include <streamfile/reader.hpp>

#include "engine/read/log_reader.hpp"

namespace streamfile {

Reader::Reader(std::unique_ptr<detail::LogReader> reader) : reader_(std::move(reader)) {}
Reader::Reader(Reader&&) noexcept = default;
Reader& Reader::operator=(Reader&&) noexcept = default;
Reader::~Reader() = default;

Result<std::optional<Record>> Reader::next() {
    return reader_->next();
}

Result<std::optional<Record>> Reader::next(std::chrono::nanoseconds timeout) {
    return reader_->next(timeout);
}

Result<void> Reader::seek(Position position) {
    return reader_->seek(position);
}

const Loss& Reader::loss() const {
    return reader_->loss();
}

bool Reader::at_end_of_stream() const {
    return reader_->at_end_of_stream();
}

}  // namespace streamfile
