#pragma once

/// Marks what the shared libraries export. Everything else is hidden.
#define GRADINE_API __attribute__((visibility("default")))
