#pragma once

// These macros say which mutex guards what, and `./dev lint` has Clang check it. They produce no
// code. See https://clang.llvm.org/docs/ThreadSafetyAnalysis.html.

#ifdef __clang__
#define SF_THREAD_ANNOTATION(...) __attribute__((__VA_ARGS__))
#else
#define SF_THREAD_ANNOTATION(...)
#endif

/// The field may be read or written only while the mutex is held.
#define SF_GUARDED_BY(mutex) SF_THREAD_ANNOTATION(guarded_by(mutex))
/// The caller holds the mutex before and after the call. The function may release it in between.
#define SF_REQUIRES(...) SF_THREAD_ANNOTATION(requires_capability(__VA_ARGS__))
/// The caller must not hold the mutex.
#define SF_EXCLUDES(...) SF_THREAD_ANNOTATION(locks_excluded(__VA_ARGS__))
/// The function returns with the mutex held.
#define SF_ACQUIRES(...) SF_THREAD_ANNOTATION(acquire_capability(__VA_ARGS__))
/// The function is called with the mutex held, and releases it.
#define SF_RELEASES(...) SF_THREAD_ANNOTATION(release_capability(__VA_ARGS__))
/// Turns the check off for one function. A comment must say why the function is safe.
#define SF_UNCHECKED SF_THREAD_ANNOTATION(no_thread_safety_analysis)
