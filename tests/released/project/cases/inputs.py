from layers import double


def model(plain, normal, uniform, zeros, ones, steps, brain, given, special, batch):
    return {"floats": [double(plain), normal, uniform, brain, special, batch], "others": (zeros, ones, steps, given)}
