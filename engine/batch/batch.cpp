#include <streamfile/batch.hpp>

#include "engine/batch/commit.hpp"

namespace streamfile {

Batch::Batch() = default;
Batch::Batch(Batch&&) noexcept = default;
Batch& Batch::operator=(Batch&&) noexcept = default;
Batch::~Batch() = default;

detail::Commit& Batch::commit() {
    if (!commit_) commit_ = std::make_unique<detail::Commit>(detail::Purpose::publish);
    return *commit_;
}

void Batch::add(const NewRecord& record) {
    commit().add(record);
}

void Batch::add(std::string_view key, std::string_view payload, const Headers& headers) {
    add(NewRecord{.key = key, .payload = payload, .headers = headers});
}

void Batch::set(std::string_view name, std::string_view value) {
    commit().set_value(name, value, std::nullopt);
}

void Batch::set(std::string_view name, std::string_view value, std::chrono::nanoseconds lifetime) {
    commit().set_value(name, value, lifetime);
}

void Batch::erase(std::string_view name) {
    commit().erase_value(name);
}

void Batch::require(std::string_view name, std::optional<std::string_view> value) {
    commit().require_value(name, value);
}

void Batch::clear() {
    if (commit_) commit_->clear();
}

bool Batch::empty() const {
    return !commit_ || (commit_->size_bytes() == 0 && commit_->view());
}

std::size_t Batch::size() const {
    return commit_ ? commit_->record_count() : 0;
}

std::size_t Batch::size_bytes() const {
    return commit_ ? commit_->size_bytes() : 0;
}

}  // namespace streamfile
