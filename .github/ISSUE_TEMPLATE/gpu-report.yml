name: A GPU report or a fault
description: Tell us how your card does, whether it works or not.
body:
  - type: textarea
    id: report
    attributes:
      label: The output of `llama-hip doctor --report`
      description: >-
        It names the card, the driver and the back ends, with a verdict and a short benchmark of each.
        It leaves out your user name and home folder. If the build itself fails, paste its error instead.
    validations:
      required: true
  - type: textarea
    id: fault
    attributes:
      label: What went wrong, if anything?
      description: The command or code, the model, what you expected, and what happened.
