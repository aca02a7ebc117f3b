// SPDX-License-Identifier: MIT
#pragma once

#include <string>

namespace gpurt::test {

// A kernel `k` that stores the final value of x to the thread's own word of `out`. In `body`,
// `mine` points to that and `theirs` to the thread's word of `in`.
inline std::string kernel_with(const std::string& body, const std::string& before = "",
                               const std::string& target = "sm_80") {
  return ".version 8.0 .target " + target + " .address_size 64\n" + before +
         ".entry k(.param .u64 out, .param .u64 in, .param .u32 count) {"
         ".reg .b64 mine, theirs, w, v; .reg .b32 id, n, i, t, x; .reg .b16 h; .reg .pred p, q;"
         "ld.param.u64 w, [out]; ld.param.u64 v, [in]; ld.param.u32 n, [count];"
         "mov.u32 t, %ctaid.x; mov.u32 i, %tid.x; mad.lo.u32 id, t, 64, i; mov.b32 x, id;"
         "mad.wide.u32 mine, id, 4, w; mad.wide.u32 theirs, id, 4, v;\n" +
         body + "\nst.global.b32 [mine], x; }";
}

// `step`, n times.
inline std::string loop_of(const std::string& step) {
  return "mov.u32 i, 0; again: " + step + " add.u32 i, i, 1; setp.lt.u32 p, i, n; @p bra again;";
}

// The same, with a counter that never holds a thread's own value, as i has.
inline std::string even_loop_of(const std::string& step) {
  return ".reg .b32 c; mov.u32 c, 0; again: " + step +
         " add.u32 c, c, 1; setp.lt.u32 p, c, n; @p bra again;";
}

}  // namespace gpurt::test
