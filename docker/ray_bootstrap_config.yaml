# Without this file in its home folder, Ray's head asks the cloud metadata addresses where it runs.
{}
