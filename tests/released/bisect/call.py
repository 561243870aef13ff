import toy

with open("calls", "a") as file:
    print(toy.VERSION, file=file)
if toy.VERSION != "1.0":
    raise TypeError("no longer accepted")
