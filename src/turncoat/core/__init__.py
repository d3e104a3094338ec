"""The vocabulary that every other layer shares."""

from turncoat.util.kernel_cache import provide_kernel_cache

provide_kernel_cache()  # every module with a kernel imports from this package first
