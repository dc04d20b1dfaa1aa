#include <streamfile/batch.hpp>

#include "engine/batch/commit.hpp"

namespace streamfile {

Batch::Batch() = default;
Batch::Batch(Batch&&) noexcept = default;
Batch& Batch::operator=(Batch&&) noexcept = default;
Batch::~Batch() = default;

void Batch::add(const NewRecord& record) {
    if (!commit_) commit_ = std::make_unique<detail::Commit>(detail::Purpose::publish);
    commit_->add(record);
}

void Batch::add(std::string_view key, std::string_view payload, const Headers& headers) {
    add(NewRecord{.key = key, .payload = payload, .headers = headers});
}

void Batch::clear() {
    if (commit_) commit_->clear();
}

bool Batch::empty() const {
    return !commit_ || (commit_->empty() && commit_->view());
}

std::size_t Batch::size() const {
    return commit_ ? commit_->record_count() : 0;
}

std::size_t Batch::size_bytes() const {
    return commit_ ? commit_->size_bytes() : 0;
}

}  // namespace streamfile
