#!/usr/bin/env bash
# Checks what an installation shows to its users: that each header compiles alone with only the
# standard library in reach, and that the library exports nothing but what the headers declare.
# Usage: check_interface.sh INCLUDE_DIR LIBRARY
set -euo pipefail
# shellcheck source=scripts/expect.sh
source "$(dirname "$0")/expect.sh"

if (($# != 2)) || [[ ! -f $1/singa/singa.h || ! -f $2 ]]; then
  echo "Usage: check_interface.sh INCLUDE_DIR LIBRARY, of an installed singa" >&2
  exit 2
fi
include=$(realpath -- "$1") library=$2
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT

# The compiler keeps its own folders. The system's give way to links to the C library's headers.
dpkg-query --listfiles libc6-dev linux-libc-dev | grep '^/usr/include/.*\.h$' |
  xargs cp --symbolic-link --parents --target-directory="$work"
confined=(g++ -std=c++20 -x c++ -fsyntax-only -Wall -Wextra -Werror -nostdinc -I "$include")
while read -r folder; do
  [[ $folder == */c++/* || $folder == */gcc/* ]] || folder=$work$folder
  confined+=(-isystem "$folder")
done < <(g++ -x c++ -E -v /dev/null 2>&1 | sed -n '/^#include </,/^End of search/s/^ //p')

for other in google/protobuf/message.h fmt/core.h nlohmann/json.hpp zmq.h oneapi/dnnl/dnnl.h; do
  expect "$other is out of reach" 1 "$other: No such file" "${confined[@]}" -include "$other" /dev/null
done

# The generated headers are opt-in, and do need Protobuf's.
mapfile -t headers < <(find "$include/singa" -name '*.h' ! -name '*.pb.h')
compile_each_header() {
  printf '%s\0' "${headers[@]}" |
    xargs -0 --max-procs="$(nproc)" -I{} "${confined[@]}" -include {} /dev/null
}
expect "each of the ${#headers[@]} headers compiles alone" 0 '^$' compile_each_header

# Prints each symbol that is not of a class, function or variable which an installed header names.
# Protobuf names a message's default instance after it.
stray_symbols() {
  nm --dynamic --defined-only --demangle "$library" | cut -d' ' -f3- | awk '
    NR == FNR { declared[$0]; declared["_" $0 "_default_instance_"]; next }
    /^descriptor_table_singa_2f/ || (/^Singa/ && $0 in declared) { next }
    /^singa::[A-Za-z]+\* google::protobuf::Arena::CreateMaybeMessage</ { next }
    {
      name = $0
      sub(/^[A-Za-z -]+ (for|to) /, "", name)
      if (sub(/^singa::/, "", name) && match(name, /^[A-Za-z0-9_]+/) &&
          substr(name, 1, RLENGTH) in declared && name !~ /^[A-Za-z0-9_:]+[*&]* (std|fmt)::/) next
      print
      stray = 1
    }
    END { exit stray }' <(grep -rhoE '\w+' --include='*.h' "$include/singa" | sort --unique) -
}
expect "the library exports only what the headers declare" 0 '^$' stray_symbols

((failures == 0))
