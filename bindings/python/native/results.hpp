#pragma once

#include <streamfile/convert.hpp>
#include <streamfile/overview.hpp>
#include <streamfile/replication.hpp>
#include <streamfile/test_app.hpp>
#include <streamfile/trace.hpp>

#include "bindings/python/native/enum_names.hpp"
#include "bindings/python/native/errors.hpp"

#include <concepts>
#include <map>

// Turns the library's values into Python's. A struct becomes the dataclass of the same name. All of
// this needs the GIL.
namespace streamfile::python {

/// Returns a `str`. Bytes that are not UTF-8 become the surrogates that `Text` turns back.
py::object to_python(std::string_view text);
/// Returns a `datetime`, or `None` for `Timestamp::min()`.
py::object to_python(Timestamp time);
py::object to_python(std::chrono::nanoseconds duration);
/// Returns `bytes`, or `None`.
py::object bytes_or_none(const std::optional<std::string>& value);

py::object to_python(const Record& record);
py::object to_python(const Appended& appended);
py::object to_python(const Committed& from);
py::object to_python(const Converted& from);
py::object to_python(const DeadLetterInfo& from);
py::object to_python(const FileInfo& from);
py::object to_python(const KeyInfo& from);
py::object to_python(const Loss& from);
py::object to_python(const MessageStanding& from);
py::object to_python(const Moved& from);
py::object to_python(const NamedValue& from);
py::object to_python(const Outcome& outcome);
py::object to_python(const Overview& from);
py::object to_python(const PolicyUse& from);
py::object to_python(const Purged& from);
py::object to_python(const Redriven& from);
py::object to_python(const Redriven::Route& from);
py::object to_python(const Repaired& from);
py::object to_python(const ReplicaStatus& from);
py::object to_python(const Restorable& from);
py::object to_python(const Restorable::Span& from);
py::object to_python(const Restored& from);
py::object to_python(const Retention& from);
py::object to_python(const RetentionPolicies& from);
py::object to_python(const SubscriptionInfo& from);
py::object to_python(const SubscriptionStats& from);
py::object to_python(const TestDelivery& from);
py::object to_python(const TestMessage& message);
py::object to_python(const Trace& from);
py::object to_python(const TracedRecord& from);
py::object to_python(const Unsubscribed& from);
py::object to_python(const Verified& from);
py::object to_python(const WaitingMessage& from);

template <std::integral Number>
py::object to_python(Number number) {
    return py::cast(number);
}

template <class Enum>
    requires std::is_enum_v<Enum>
py::object to_python(Enum constant) {
    return py::str{names_of(constant).at(static_cast<std::size_t>(constant))};
}

template <class T>
py::object to_python(const std::optional<T>& value) {
    return value ? to_python(*value) : py::none{};
}

template <class T>
py::object to_python(const std::vector<T>& items) {
    py::list list;
    for (const T& item : items) list.append(to_python(item));
    return list;
}

template <class T>
py::object to_python(const std::map<std::string, T>& items) {
    py::dict dict;
    for (const auto& [name, item] : items) dict[to_python(name)] = to_python(item);
    return dict;
}

}  // namespace streamfile::python
