test "$FILLING" = given && cp "$GPUCOMPAT_IN/x.npy" "$GPUCOMPAT_OUT/output.npy"
