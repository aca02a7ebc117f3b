// SPDX-License-Identifier: MIT
//
// An entry is named by a digest of all that it depends on. It holds a digest of the rest of itself,
// and then the fields of a Rewritten, or nothing for a kernel that must run unchanged.
#include "preempt/cache.h"

#include <cstdlib>
#include <cstring>

#include "preempt/file.h"

namespace gpurt::preempt {
namespace {

constexpr size_t kDigestLength = 32;

// FNV-1a of 128 bits. It tells accidents apart; the directory is the user's own.
std::string digest(std::string_view bytes) {
  __extension__ using Wide = unsigned __int128;
  constexpr Wide kPrime = Wide{1} << 88 | 0x13b;
  Wide hash = Wide{0x6c62272e07bb0142} << 64 | 0x62b821756295c58d;
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * kPrime;
  std::string text;
  for (; text.size() < kDigestLength; hash >>= 4) text += "0123456789abcdef"[hash & 15];
  return text;
}

// Empty for none.
std::string cache_directory() {
  if (const char* chosen = secure_getenv("GPURT_CACHE")) return chosen;
  if (const char* base = secure_getenv("XDG_CACHE_HOME"); base && *base == '/')
    return std::string(base) + "/gpurt";
  const char* home = secure_getenv("HOME");
  return home && *home == '/' ? std::string(home) + "/.cache/gpurt" : "";
}

struct Packer {
  void bytes(const void* data, size_t size) { packed.append(static_cast<const char*>(data), size); }
  std::string packed;
};

struct Unpacker {
  void bytes(void* data, size_t size) {
    std::memcpy(data, rest.data(), size);
    rest.remove_prefix(size);
  }
  std::string_view rest;
};

template <class Archive, class Value>
void transfer(Archive& archive, Value& value) {
  if constexpr (std::is_trivially_copyable_v<Value>) {
    archive.bytes(&value, sizeof value);
  } else {
    size_t size = value.size();
    transfer(archive, size);
    value.resize(size);
    for (auto& item : value) transfer(archive, item);
  }
}

template <class Archive>
void transfer_fields(Archive& archive, ptx::Rewritten& rewritten) {
  auto& [text, parameters, variables, constants, loops, flushes, switches, traced, read, written,
         thread_bytes, block_bytes] = rewritten;
  [&](auto&... field) { (transfer(archive, field), ...); }(text, parameters, variables, constants,
                                                           loops, flushes, switches, traced, read,
                                                           written, thread_bytes, block_bytes);
}

std::string entry_name(std::string_view text, const std::string& kernel,
                       const ptx::RewriteOptions& options) {
  const auto [flush, switches, max_registers, stride] = options;
  std::string key = GPURT_VERSION " " + digest(text) + ' ' + kernel;
  for (const uint32_t number :
       {ptx::kRewriteVersion, uint32_t{flush}, uint32_t{switches}, max_registers, stride}) {
    key += ' ' + std::to_string(number);
  }
  return digest(key);
}

}  // namespace

std::optional<ptx::Rewritten> rewrite_cached(std::string_view text, const std::string& kernel,
                                             const ptx::RewriteOptions& options) {
  const std::string directory = cache_directory();
  if (directory.empty()) return ptx::rewrite(ptx::parse(text), kernel, options);
  const std::string name = entry_name(text, kernel, options);
  const std::string path = directory + '/' + name;

  std::optional<ptx::Rewritten> result;
  if (const std::string entry = read_file(path); entry.size() >= kDigestLength) {
    Unpacker unpacker{std::string_view(entry).substr(kDigestLength)};
    if (entry.starts_with(digest(name + std::string(unpacker.rest)))) {
      if (!unpacker.rest.empty()) transfer_fields(unpacker, result.emplace());
      return result;
    }
  }
  result = ptx::rewrite(ptx::parse(text), kernel, options);
  Packer packer;
  if (result) transfer_fields(packer, *result);
  write_file(path, digest(name + packer.packed) + packer.packed);
  return result;
}

}  // namespace gpurt::preempt
