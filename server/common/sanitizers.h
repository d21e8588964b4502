/* Which sanitizer this build carries. Their runtimes need things that the sandbox otherwise denies. */
#ifndef SN_COMMON_SANITIZERS_H
#define SN_COMMON_SANITIZERS_H

#ifdef __has_feature
#define SN_HAS_FEATURE(name) __has_feature(name)
#else
#define SN_HAS_FEATURE(name) 0
#endif

#if defined(__SANITIZE_ADDRESS__) || SN_HAS_FEATURE(address_sanitizer)
#define SN_CHECKS_LEAKS 1
#else
#define SN_CHECKS_LEAKS 0
#endif

#if SN_CHECKS_LEAKS || defined(__SANITIZE_THREAD__) || SN_HAS_FEATURE(thread_sanitizer)
#define SN_SANITIZED 1
#else
#define SN_SANITIZED 0
#endif

#endif
