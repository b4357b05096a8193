#pragma once

/// Marks what libsinga exports. Every other symbol is hidden.
#define SINGA_API __attribute__((visibility("default")))
