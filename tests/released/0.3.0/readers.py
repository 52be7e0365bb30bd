"""Control readers of the synthetic films."""


def erratic(image, prompt):
    reports = "Pleural effusion.", "A mass.", "Effusion and a mass.", "Normal — rien à signaler."
    return reports[sum(image.tobytes()) % 7 % 4]


def blind(image, prompt):
    return "Pleural effusion and a mass."


def brightness(image):
    return {"Wide": sum(image.convert("L").tobytes()) / (255 * image.width * image.height)}
