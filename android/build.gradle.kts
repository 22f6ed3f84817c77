// An Android library of vkq's standalone runtime. docs/guides/android.md says how an app adds it.
plugins {
    id("com.android.library")
}

android {
    namespace = "org.vkq"
    compileSdk = 35

    defaultConfig {
        minSdk = 26
        consumerProguardFiles("consumer-rules.pro")
        ndk {
            abiFilters += listOf("arm64-v8a", "x86_64")
        }
        externalNativeBuild {
            cmake {
                arguments += listOf("-DVKQ_STANDALONE=ON", "-DVKQ_BUILD_JNI=ON", "-DVKQ_BUILD_RUNNER=OFF")
                targets += "vkq"
            }
        }
    }

    externalNativeBuild {
        cmake {
            path = file("../CMakeLists.txt")
            version = "3.28.0+"
        }
    }
}
